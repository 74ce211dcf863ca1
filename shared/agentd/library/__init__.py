"""What a Python program defines: functions as tools, agents, and programs that ask them."""
