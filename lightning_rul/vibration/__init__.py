"""From folders of raw vibration snapshots to a table with a row of features for each."""
