"""The worker: takes actors from Redis and runs their turns. It holds nothing it could not lose."""
