"""Fixed experiments: those of Fouad, Tino, Raychaudhury & Schneider (2013), and the demo's."""
