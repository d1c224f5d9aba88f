"""The typed model: what solving returns, and all that later stages are given."""
