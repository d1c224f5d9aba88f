"""What a model accepts: binding sizes, ranges, pre-flight and sample inputs."""
