"""What the formats share: types, conditions, amounts and hints as text that a person can take in."""
