"""The calendar drivers: all that knows XML or iCalendar on the way between a tool and a calendar."""
