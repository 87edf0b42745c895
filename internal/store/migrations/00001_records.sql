-- +goose Up
CREATE TABLE osb_proxy_settings (
    name  text PRIMARY KEY,
    value text NOT NULL
);

-- The "C" collation sorts keys by their bytes, as the embedded store does.
CREATE TABLE osb_proxy_records (
    broker   text COLLATE "C" NOT NULL,
    instance text COLLATE "C" NOT NULL,
    data     bytea NOT NULL,
    PRIMARY KEY (broker, instance)
);

CREATE TABLE osb_proxy_history (
    broker    text COLLATE "C" NOT NULL,
    instance  text COLLATE "C" NOT NULL,
    decisions bytea[] NOT NULL,
    PRIMARY KEY (broker, instance),
    FOREIGN KEY (broker, instance) REFERENCES osb_proxy_records ON DELETE CASCADE
);
