"""What can be learnt from a typed model: explanations, cost, and agreement with real runs."""
