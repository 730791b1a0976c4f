"""The views of a ttrt suite. Their subject is the list of its runs."""

from workbench.analysis.suite import suite_table
from workbench.views.suite.location import located_tests, locations, suite_locations
from workbench.views.suite.per_test import device_data, overview, times
from workbench.views.view import Page, Tab

__all__ = ["PAGE", "device_data", "locations", "overview", "suite_locations", "times"]

PAGE = Page(
    notebook="suite",
    overview=overview,
    main=times,
    records=suite_table,
    tabs=[
        Tab("Tests", times),
        Tab("Device data", device_data),
        Tab(
            "Locations",
            suite_locations,
            options=lambda runs: {"test": [run.name for run in located_tests(runs)]},
            applies=lambda runs: bool(located_tests(runs)),
        ),
    ],
    many=True,
)
