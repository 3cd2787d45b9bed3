"""Every page, table, chart and export. It is not named `report`, which is the public function."""
