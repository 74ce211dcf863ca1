"""The tools that touch the world. Workers and runners run the same code."""
