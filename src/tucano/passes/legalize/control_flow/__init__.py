"""What the kernels of WHILE and IF demand of loops and branches."""
