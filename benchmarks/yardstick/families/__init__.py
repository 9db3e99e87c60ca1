"""The families, one to a file. A file needs only `world`, so that its truths depend on no other."""

from benchmarks.yardstick.families.battery import Battery
from benchmarks.yardstick.families.bearings import Bearings
from benchmarks.yardstick.families.bidding import Bidding
from benchmarks.yardstick.families.branches import Branches
from benchmarks.yardstick.families.browsing import Browsing
from benchmarks.yardstick.families.campaign import Campaign
from benchmarks.yardstick.families.climbing import Climbing
from benchmarks.yardstick.families.clinic import Clinic
from benchmarks.yardstick.families.coaching import Coaching
from benchmarks.yardstick.families.cooling import Cooling
from benchmarks.yardstick.families.coupons import Coupons
from benchmarks.yardstick.families.crane import Crane
from benchmarks.yardstick.families.credit import Credit
from benchmarks.yardstick.families.dosing import Dosing
from benchmarks.yardstick.families.fishery import Fishery
from benchmarks.yardstick.families.heating import Heating
from benchmarks.yardstick.families.inventory import Inventory
from benchmarks.yardstick.families.onboarding import Onboarding
from benchmarks.yardstick.families.pipeline import Pipeline
from benchmarks.yardstick.families.pricing import Pricing
from benchmarks.yardstick.families.quoting import Quoting
from benchmarks.yardstick.families.recommending import Recommending
from benchmarks.yardstick.families.reminders import Reminders
from benchmarks.yardstick.families.retention import Retention
from benchmarks.yardstick.families.spraying import Spraying
from benchmarks.yardstick.families.staffing import Staffing
from benchmarks.yardstick.families.strain import Strain
from benchmarks.yardstick.families.tank import Tank
from benchmarks.yardstick.families.therapy import Therapy
from benchmarks.yardstick.families.tutoring import Tutoring
from benchmarks.yardstick.families.ward import Ward
from benchmarks.yardstick.world import World

FAMILIES: dict[str, type[World]] = {
    family.__name__.lower(): family
    for family in (
        *(Heating, Retention, Inventory, Ward, Tank, Tutoring, Dosing, Bearings, Climbing),
        *(Browsing, Fishery, Strain),
        *(Campaign, Clinic, Pricing, Pipeline, Battery, Onboarding),
        *(Coupons, Recommending, Credit, Therapy, Bidding),
        *(Crane, Spraying, Coaching, Reminders, Cooling, Staffing, Branches, Quoting),
    )
}
