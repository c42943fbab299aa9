"""The back end that prices launches. It joins the compiler, sim/sampling/ and analysis/timing/."""
