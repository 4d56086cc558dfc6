from tests.support.online import local_replica, online_config, online_dataset, replica

__all__ = ["local_replica", "online_config", "online_dataset", "replica"]
