"""What each command does with live cases."""
