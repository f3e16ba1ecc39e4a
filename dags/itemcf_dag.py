"""Mahout's item-based recommender: one Airflow DAG for each recommender in $ITEMCF_CONFIG, one task for each job."""

from airflow.sdk import TaskGroup

from itemcf_tasks.orchestration.deployments import deployments, new_dag
from itemcf_tasks.orchestration.operators import ExportOperator, job_factory

for deployment in deployments().values():
    with new_dag(deployment):
        job = job_factory(deployment)

        with TaskGroup("phase0_preparePreferenceMatrix", prefix_group_id=False):
            events = job("readRatings")
            index = job("itemIDIndex", events)
            catalog = job("readCatalog", index)
            user_vectors = job("toUserVectors", events, index)
            item_vectors = job("toItemVectors", user_vectors)

        with TaskGroup("phase1_rowSimilarity", prefix_group_id=False):
            weights = job("normsAndTranspose", item_vectors)
            lists = job("pairwiseSimilarity", weights, num_users=user_vectors.output["numUsers"])
            matrix = job("asMatrix", lists)
            fitted = job("fitWeights", matrix, user_vectors)
            calibration = job("calibrate", user_vectors, events)

        with TaskGroup("phase2_partialMultiply", prefix_group_id=False):
            rows = job("prePartialMultiply1", matrix, fitted, calibration, user_vectors)
            preferences = job("prePartialMultiply2", user_vectors, calibration)
            paired = job("partialMultiply", rows, preferences)

        with TaskGroup("phase3_recommend", prefix_group_id=False):
            filters = job("itemFiltering", index, catalog)
            recommendations = job("aggregateAndRecommend", paired, filters)
            publish = job("publish", recommendations, events, catalog, calibration)

        if deployment.export:
            publish >> ExportOperator(task_id="export", deployment=deployment)
