"""What the core is told: how chunks are stored, where they are, and where their values go."""
