"""`afterclick diagnose`: how users differ in their taste for items like the trigger."""
