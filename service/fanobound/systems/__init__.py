"""The paper's two chaotic systems, simulated on demand."""
