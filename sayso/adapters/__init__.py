"""A guarded API's tools, in the form that each agent framework takes. Each needs its extra."""
