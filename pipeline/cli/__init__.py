"""The commands: arguments and printing. Nothing below this package prints or reads `sys.argv`."""
