"""One peer, from a CSV to each user's best 10 unseen items in Parquet. It runs in the peers' own environment.

usage: peer.py MODEL INPUT OUTPUT
"""

import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

NEIGHBOURS, COUNT = 100, 10


def read(path):
    from scipy.sparse import csr_matrix

    table = pa.csv.read_csv(path, convert_options=pa.csv.ConvertOptions(include_columns=["user", "item", "rating"]))
    users, items = (table[name].dictionary_encode().combine_chunks() for name in ("user", "item"))
    places = (users.indices.to_numpy(), items.indices.to_numpy())
    return csr_matrix((table["rating"].cast(pa.float32()).to_numpy(), places)), users.dictionary, items.dictionary


def with_similaripy(ratings, model):
    import similaripy

    options = {"k": NEIGHBOURS + 1, "verbose": False, "format_output": "csr"}  # it counts an item as its own neighbour
    if model == "rp3beta":
        similarities = similaripy.rp3beta(ratings.T, alpha=1, beta=0.3, **options)
    else:
        similarities = similaripy.cosine(ratings.T, **options)
    best = similaripy.dot_product(ratings, similarities, k=COUNT, filter_cols=ratings, verbose=False)
    keep = best.data != 0
    return best.row[keep], best.col[keep], best.data[keep]


def with_implicit(ratings, model):
    from implicit import nearest_neighbours

    kind = {"cosine": "CosineRecommender", "tfidf": "TFIDFRecommender", "bm25": "BM25Recommender"}[model]
    recommender, ratings = getattr(nearest_neighbours, kind)(K=NEIGHBOURS + 1), ratings.astype(np.float64)
    recommender.fit(ratings, show_progress=False)
    items, scores = recommender.recommend(np.arange(ratings.shape[0]), ratings, N=COUNT)
    keep = (items >= 0) & (scores > 0)
    return np.nonzero(keep)[0], items[keep], scores[keep]


def with_als(ratings, model):
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):  # as implicit advises, since it has threads of its own
        recommender = AlternatingLeastSquares(factors=64, iterations=15, random_state=0)
        recommender.fit(ratings, show_progress=False)
        items, scores = recommender.recommend(np.arange(ratings.shape[0]), ratings, N=COUNT)
    return np.nonzero(items >= 0)[0], items[items >= 0], scores[items >= 0]


def with_replay(source, target):
    from pyspark.sql import SparkSession
    from replay.data import Dataset, FeatureHint, FeatureInfo, FeatureSchema, FeatureType
    from replay.data.dataset_utils import DatasetLabelEncoder
    from replay.models import ItemKNN
    from replay.utils.session_handler import State

    os.environ["PYSPARK_PYTHON"] = sys.executable
    conf = {"spark.driver.memory": "12g", "spark.sql.shuffle.partitions": 6, "spark.ui.enabled": False}
    conf |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    spark = State(SparkSession.builder.master("local[2]").config(map=conf).getOrCreate()).session
    rows = spark.read.csv(source, header=True, schema="user_id int, item_id int, rating double, timestamp long")
    schema = FeatureSchema(
        [
            FeatureInfo("user_id", FeatureType.CATEGORICAL, FeatureHint.QUERY_ID),
            FeatureInfo("item_id", FeatureType.CATEGORICAL, FeatureHint.ITEM_ID),
            FeatureInfo("rating", FeatureType.NUMERICAL, FeatureHint.RATING),
        ]
    )
    encoder = DatasetLabelEncoder()
    dataset = encoder.fit_transform(Dataset(schema, rows.drop("timestamp").cache()))
    best = ItemKNN(num_neighbours=NEIGHBOURS, use_rating=True).fit_predict(dataset, k=COUNT)
    best = encoder.query_and_item_id_encoder.inverse_transform(best)
    best.select("user_id", "item_id", "rating").toDF("user", "item", "score").write.parquet(target)


def main(name, source, target):
    library, _, model = name.partition("-")
    if library == "replay":
        return with_replay(source, target)
    ratings, users, items = read(source)
    recommend = {"similaripy": with_similaripy, "implicit": with_implicit, "als": with_als}[library]
    rows, columns, scores = recommend(ratings, model)
    pq.write_table(pa.table({"user": users.take(rows), "item": items.take(columns), "score": scores}), target)


if __name__ == "__main__":
    main(*sys.argv[1:])
