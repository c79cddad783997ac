"""The study: do the variants that saw spectra beat their controls?"""
