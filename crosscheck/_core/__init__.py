"""What every layer uses: calls, element types, errors and files. It knows no operation and no framework."""
