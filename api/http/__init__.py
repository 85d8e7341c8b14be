"""What any route needs: settings, errors, guards, sign-in and the server."""
