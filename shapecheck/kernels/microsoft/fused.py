"""com.microsoft kernels."""
