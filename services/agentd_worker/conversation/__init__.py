"""What a model is sent: its system prompt and its messages."""
