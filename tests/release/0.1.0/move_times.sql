-- Move the times in a dump of this release to the present. It runs before any migration.
UPDATE users SET created_at = created_at + {{shift_s}};
UPDATE feedback SET created_at = created_at + {{shift_s}};
UPDATE attempts SET started_at = started_at + {{shift_s}};
UPDATE phases SET opened_at = opened_at + {{shift_s}}, due_at = due_at + {{shift_s}};
UPDATE spend SET day = '{{day}}';

-- Leases either have lapsed or outlast the tests.
UPDATE hosts SET seen_at = seen_at + {{lease_shift_s}};
UPDATE allowances SET due_at = due_at + {{lease_shift_s}};
UPDATE steps SET queued_at = queued_at + {{shift_s}}, due_at = due_at + {{lease_shift_s}};

-- Some deadlines are shorter than a slow start. A run's age comes from both deadline columns.
UPDATE runs SET
    created_at = created_at + {{shift_s}},
    finished_at = finished_at + {{shift_s}},
    deadline_s = deadline_s + 3600,
    deadline_at = deadline_at + {{shift_s}} + 3600;
