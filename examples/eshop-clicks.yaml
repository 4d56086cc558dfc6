# Clickstream Data for Online Shopping (UCI 553; Łapczyński and Białowąs, 2013). It holds clicks only.
data:
  events:
    # The file has a date in three columns, and the order of a session's clicks but not their times.
    sql: SELECT *, make_date(year, month, day) + "order" * INTERVAL 30 SECONDS AS timestamp FROM 'eshop-clicks.csv.gz'
  event: click
  columns:
    user_id: session ID
    item_id: page 2 (clothing model)
    category: page 1 (main category)
    price: price
