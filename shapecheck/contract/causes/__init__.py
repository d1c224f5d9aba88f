"""From the errors that solving finds to what caused them, in the user's terms."""
