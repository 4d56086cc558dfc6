# Alimama's display advertising log as published, with the DUIN paper's settings. Save this beside the files.
# Tested only on generated files in the documented layout.
data:
  events:
    path: raw_sample.csv  # one row for each impression; behavior_log.csv names no items, so it is not used
    columns: {timestamp: time_stamp, user_id: user, scenario: pid, clicked: clk}
  items:
    path: ad_feature.csv
    columns: {category: cate_id}
  users:
    path: user_profile.csv
    columns: {user_id: userid}
  columns: {item_id: adgroup_id}
  null_values: ["NULL"]
  time_zone: Asia/Shanghai
split:  # the paper states none; the last day is the customary test
  validation_from: 2017-05-12 00:00:00
  test_from: 2017-05-13 00:00:00
features:
  history: 20
  trigger_window: 4h
  item_columns: [campaign_id, customer]
  user_columns:
    - cms_segid
    - cms_group_id
    - final_gender_code
    - age_level
    - pvalue_level
    - shopping_level
    - occupation
    - new_user_class_level
model: {name: duin, preset: paper}
train: {muon: false, embedding_damping: 0, weight_decay: 0, learning_rate: 0.001, embedding_learning_rate: 0.001, batch_size: 256}
