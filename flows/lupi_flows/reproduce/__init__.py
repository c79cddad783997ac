"""The experiments of Fouad, Tino, Raychaudhury & Schneider (2013), beside its printed figures."""
