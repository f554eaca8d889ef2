"""What the backends' rasterizers share, and the `portable` one."""
