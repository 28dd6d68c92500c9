"""What a trial's code is: found, hashed, stored and loaded."""
