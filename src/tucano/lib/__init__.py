"""Builder functions that belong to no framework. Import the module that you need."""
