"""The Python side of the Hopper loop: its tilings, their cost and their launch."""
