"""Writing files so that nothing is lost or exposed: the one ledger, lock and atomic write."""
