"""Has each server's own checker judge the zone files that the user wrote."""
