"""What the front ends for JAX and PyTorch are made of."""
