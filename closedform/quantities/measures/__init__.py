"""The measures: functions of the next symbol's distribution, from which quantities are aggregated."""
