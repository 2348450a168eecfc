"""The interpreter of PTO as people write it. It shares nothing with the compiler's lowering."""
