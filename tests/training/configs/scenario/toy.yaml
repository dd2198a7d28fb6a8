_target_: tests.training.toy.FlakySpot
name: toy
test_episodes: 4
discount_hours: 0.25
waiting: {limit: 0}
autoscaler: {enabled: false}
