"""How `verify` compares two models: on which runtimes and inputs, and how closely."""
