"""The result of a check: types, requirements, explanations, cost and output formats."""
