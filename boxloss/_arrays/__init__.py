"""The array API: check the arguments, pick a plan, call a driver, explain what it refuses."""
