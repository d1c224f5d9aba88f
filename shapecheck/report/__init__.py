"""The library's calls, their results, and the formats in which those are printed."""
