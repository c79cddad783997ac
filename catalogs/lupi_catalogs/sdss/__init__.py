"""Galaxy Zoo, SDSS DR7 and MPA-JHU. Nothing outside this folder and the sandbox knows them."""
