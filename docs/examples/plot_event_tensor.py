"""
Aggregate a 3-D event tensor
============================

A log of purchases is a tensor of customer x product x hour, with 67 billion cells and 400,000
events. Slice it, roll its axes up and find an outage, without ever making it dense.
"""

import matplotlib.pyplot as plt
import numpy as np

import sparsekit as sk

rng = np.random.default_rng(0)
n_customers, n_products, n_days, n_events = 50_000, 2000, 28, 400_000
names, peak_hours = ["Bakery", "Lunch", "Grocery", "Films"], np.array([8, 12.5, 17.5, 21])

# %%
# Each category of product sells around its own hour. In one region, nothing sold for two days.
category = rng.integers(len(names), size=n_products)
region = rng.integers(6, size=n_customers)
customer = rng.integers(n_customers, size=n_events)
product = rng.integers(n_products, size=n_events)
day = rng.integers(n_days, size=n_events)
hour = 24 * day + np.rint(rng.normal(peak_hours[category[product]], 1.8)).astype(int) % 24
spent = rng.gamma(2, 5, n_events) * np.where(day % 7 >= 5, 1.5, 1)

shape = (n_customers, n_products, 24 * n_days)
events = sk.SparseTensor((customer, product, hour), spent, shape)
events = events.retain(~((region[customer] == 4) & np.isin(day, [16, 17])))

# %%
# `segment_sum` relabels one axis of a tensor and merges it: products into categories, customers
# into regions, and hours into days or into hours of the day.
hours = np.arange(shape[2])
by_category = sk.segment_sum(events, category, axis=1)
daily_rhythm = sk.segment_sum(by_category, hours % 24, axis=2).sum(axis=0) / n_days

by_region = sk.segment_sum(events.sum(axis=1, sparse=True), region)
calendar = sk.segment_sum(by_region, hours // 24, axis=1).to_dense()

figure, (rhythm, heat) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
rhythm.plot(daily_rhythm.T, label=names)
rhythm.set(title="Mean sales by hour of the day", xlabel="Hour", xticks=range(0, 24, 4))
rhythm.legend(loc="upper left")
figure.colorbar(heat.imshow(calendar, aspect="auto"))
heat.set(title="Sales by region and day", xlabel="Day", ylabel="Region")
plt.show()

# %%
# Masks keep the numbering, so the result still names the customer.
weekend_films = by_category.boolean_mask(hours // 24 % 7 >= 5, axis=2)[:, names.index("Films")]
totals = weekend_films.sum(axis=1)
print(f"Customer {totals.argmax()} spent most on films at weekends: {totals.max():.2f}")
