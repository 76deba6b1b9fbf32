SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA released_run;
CREATE SCHEMA released_training;
CREATE FUNCTION released_run.number_in(object text, key text) RETURNS numeric
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE json_typeof(object::json -> key) WHEN 'number' THEN (object::json ->> key)::numeric END $$;
CREATE FUNCTION released_training.number_in(object text, key text) RETURNS numeric
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE json_typeof(object::json -> key) WHEN 'number' THEN (object::json ->> key)::numeric END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE released_run.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE released_run.t_records (
    name text NOT NULL,
    segment_id bigint NOT NULL,
    length bigint NOT NULL,
    score double precision NOT NULL,
    gain double precision NOT NULL,
    snapshot bytea NOT NULL
);
CREATE VIEW released_run.best AS
 SELECT t_records.name,
    t_records.score,
    t_records.length
   FROM released_run.t_records;
CREATE TABLE released_run.t_cells (
    id bigint NOT NULL,
    key bytea NOT NULL,
    features text,
    region_id bigint NOT NULL,
    found_at bigint NOT NULL,
    safe boolean NOT NULL,
    failures bigint NOT NULL,
    chosen bigint NOT NULL,
    seen bigint NOT NULL,
    detail bigint,
    segment_id bigint NOT NULL,
    length bigint NOT NULL,
    score double precision NOT NULL,
    gain double precision NOT NULL,
    snapshot bytea NOT NULL
);
CREATE VIEW released_run.cells AS
 SELECT t_cells.id,
    t_cells.score,
    t_cells.length,
    t_cells.chosen AS times_chosen,
    t_cells.seen AS times_seen,
    t_cells.found_at,
    (t_cells.safe)::integer AS safe,
    t_cells.region_id AS region,
    released_run.number_in(t_cells.features, 'level'::text) AS level,
    released_run.number_in(t_cells.features, 'room'::text) AS room,
    released_run.number_in(t_cells.features, 'x'::text) AS x,
    released_run.number_in(t_cells.features, 'y'::text) AS y,
    released_run.number_in(t_cells.features, 'keys'::text) AS keys,
    t_cells.features,
    released_run.number_in(t_cells.features, 'obs0'::text) AS obs0,
    released_run.number_in(t_cells.features, 'obs1'::text) AS obs1,
    released_run.number_in(t_cells.features, 'obs2'::text) AS obs2,
    released_run.number_in(t_cells.features, 'obs3'::text) AS obs3
   FROM released_run.t_cells;
COMMENT ON VIEW released_run.cells IS '7fe4daf70886a0da';
CREATE TABLE released_run.t_curriculum (
    frames bigint NOT NULL,
    stage bigint NOT NULL,
    seconds double precision NOT NULL,
    demonstration_id bigint NOT NULL,
    first bigint NOT NULL,
    goal bigint NOT NULL,
    start bigint NOT NULL,
    success_rate double precision
);
CREATE VIEW released_run.curriculum AS
 SELECT t_curriculum.frames,
    t_curriculum.seconds,
    t_curriculum.stage,
    t_curriculum.demonstration_id AS demonstration,
    t_curriculum.first,
    t_curriculum.goal,
    t_curriculum.start,
    t_curriculum.success_rate
   FROM released_run.t_curriculum;
CREATE TABLE released_run.t_demonstrations (
    id bigint NOT NULL,
    source text NOT NULL,
    actions bytea NOT NULL,
    length bigint NOT NULL,
    score double precision NOT NULL,
    seed bigint NOT NULL
);
CREATE TABLE released_run.t_shortcuts (
    demonstration_id bigint NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL,
    actions bytea NOT NULL
);
CREATE VIEW released_run.demonstrations AS
 SELECT t_demonstrations.id,
    t_demonstrations.source,
    t_demonstrations.score,
    t_demonstrations.length AS original_length,
    ((t_demonstrations.length)::numeric - ( SELECT COALESCE(sum(((t_shortcuts.last - t_shortcuts.first) - length(t_shortcuts.actions))), (0)::numeric) AS "coalesce"
           FROM released_run.t_shortcuts
          WHERE (t_shortcuts.demonstration_id = t_demonstrations.id))) AS length
   FROM released_run.t_demonstrations;
CREATE TABLE released_run.t_evaluations (
    frames bigint NOT NULL,
    mean double precision NOT NULL,
    success double precision NOT NULL
);
CREATE VIEW released_run.evaluations AS
 SELECT t_evaluations.frames,
    t_evaluations.mean,
    t_evaluations.success
   FROM released_run.t_evaluations;
CREATE TABLE released_run.t_failures (
    demonstration_id bigint NOT NULL,
    step bigint NOT NULL,
    episodes bigint NOT NULL
);
CREATE VIEW released_run.failures AS
 SELECT t_failures.demonstration_id AS demonstration,
    t_failures.step,
    t_failures.episodes
   FROM released_run.t_failures;
CREATE TABLE released_run.t_measures (
    frames bigint NOT NULL,
    name text NOT NULL,
    value double precision NOT NULL
);
CREATE VIEW released_run.measures AS
 SELECT t_measures.frames,
    t_measures.name,
    t_measures.value
   FROM released_run.t_measures;
CREATE TABLE released_run.t_progress (
    frames bigint NOT NULL,
    seconds double precision NOT NULL,
    cells bigint NOT NULL,
    best_score double precision NOT NULL,
    rooms bigint,
    level bigint
);
CREATE VIEW released_run.progress AS
 SELECT t_progress.frames,
    t_progress.seconds,
    t_progress.cells,
    t_progress.rooms,
    t_progress.level,
    t_progress.best_score
   FROM released_run.t_progress;
CREATE TABLE released_run.t_regions (
    id bigint NOT NULL,
    area text NOT NULL,
    progress double precision NOT NULL,
    chosen bigint NOT NULL,
    idle bigint NOT NULL,
    exits bigint NOT NULL,
    details bytea NOT NULL,
    safe_details bytea NOT NULL,
    "left" double precision,
    "right" double precision
);
CREATE VIEW released_run.regions AS
 SELECT t_regions.id,
    t_regions.area,
    t_regions.progress,
    t_regions.chosen AS times_chosen
   FROM released_run.t_regions;
CREATE TABLE released_run.t_job (
    id bigint NOT NULL,
    kind text NOT NULL,
    env text NOT NULL,
    created text NOT NULL,
    settings json NOT NULL,
    limits json NOT NULL,
    versions json NOT NULL,
    counters json NOT NULL,
    seconds double precision NOT NULL
);
CREATE VIEW released_run.run AS
 SELECT t_job.kind,
    t_job.env,
    t_job.created,
    released_run.number_in((t_job.counters)::text, 'frames'::text) AS frames,
    t_job.seconds,
    (t_job.settings)::text AS settings,
    (t_job.versions)::text AS versions
   FROM released_run.t_job;
CREATE TABLE released_run.t_commit (
    stamp text
);
CREATE TABLE released_run.t_looks (
    area text NOT NULL,
    look bytea NOT NULL
);
CREATE TABLE released_run.t_planned (
    number bigint NOT NULL,
    key bytea NOT NULL,
    region_id bigint NOT NULL,
    past_deaths boolean NOT NULL,
    segment_id bigint NOT NULL,
    length bigint NOT NULL,
    score double precision NOT NULL,
    gain double precision NOT NULL,
    snapshot bytea NOT NULL
);
CREATE TABLE released_run.t_samples (
    slot bigint NOT NULL,
    screen bytea NOT NULL
);
CREATE TABLE released_run.t_segments (
    id bigint NOT NULL,
    parent_id bigint,
    start bigint NOT NULL,
    actions bytea NOT NULL
);
CREATE TABLE released_training.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE released_training.t_records (
    name text NOT NULL,
    segment_id bigint NOT NULL,
    length bigint NOT NULL,
    score double precision NOT NULL,
    gain double precision NOT NULL,
    snapshot bytea NOT NULL
);
CREATE VIEW released_training.best AS
 SELECT t_records.name,
    t_records.score,
    t_records.length
   FROM released_training.t_records;
CREATE TABLE released_training.t_cells (
    id bigint NOT NULL,
    key bytea NOT NULL,
    features text,
    region_id bigint NOT NULL,
    found_at bigint NOT NULL,
    safe boolean NOT NULL,
    failures bigint NOT NULL,
    chosen bigint NOT NULL,
    seen bigint NOT NULL,
    detail bigint,
    segment_id bigint NOT NULL,
    length bigint NOT NULL,
    score double precision NOT NULL,
    gain double precision NOT NULL,
    snapshot bytea NOT NULL
);
CREATE VIEW released_training.cells AS
 SELECT t_cells.id,
    t_cells.score,
    t_cells.length,
    t_cells.chosen AS times_chosen,
    t_cells.seen AS times_seen,
    t_cells.found_at,
    (t_cells.safe)::integer AS safe,
    t_cells.region_id AS region,
    released_training.number_in(t_cells.features, 'level'::text) AS level,
    released_training.number_in(t_cells.features, 'room'::text) AS room,
    released_training.number_in(t_cells.features, 'x'::text) AS x,
    released_training.number_in(t_cells.features, 'y'::text) AS y,
    released_training.number_in(t_cells.features, 'keys'::text) AS keys,
    t_cells.features
   FROM released_training.t_cells;
CREATE TABLE released_training.t_curriculum (
    frames bigint NOT NULL,
    stage bigint NOT NULL,
    seconds double precision NOT NULL,
    demonstration_id bigint NOT NULL,
    first bigint NOT NULL,
    goal bigint NOT NULL,
    start bigint NOT NULL,
    success_rate double precision
);
CREATE VIEW released_training.curriculum AS
 SELECT t_curriculum.frames,
    t_curriculum.seconds,
    t_curriculum.stage,
    t_curriculum.demonstration_id AS demonstration,
    t_curriculum.first,
    t_curriculum.goal,
    t_curriculum.start,
    t_curriculum.success_rate
   FROM released_training.t_curriculum;
CREATE TABLE released_training.t_demonstrations (
    id bigint NOT NULL,
    source text NOT NULL,
    actions bytea NOT NULL,
    length bigint NOT NULL,
    score double precision NOT NULL,
    seed bigint NOT NULL
);
CREATE TABLE released_training.t_shortcuts (
    demonstration_id bigint NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL,
    actions bytea NOT NULL
);
CREATE VIEW released_training.demonstrations AS
 SELECT t_demonstrations.id,
    t_demonstrations.source,
    t_demonstrations.score,
    t_demonstrations.length AS original_length,
    ((t_demonstrations.length)::numeric - ( SELECT COALESCE(sum(((t_shortcuts.last - t_shortcuts.first) - length(t_shortcuts.actions))), (0)::numeric) AS "coalesce"
           FROM released_training.t_shortcuts
          WHERE (t_shortcuts.demonstration_id = t_demonstrations.id))) AS length
   FROM released_training.t_demonstrations;
CREATE TABLE released_training.t_evaluations (
    frames bigint NOT NULL,
    mean double precision NOT NULL,
    success double precision NOT NULL
);
CREATE VIEW released_training.evaluations AS
 SELECT t_evaluations.frames,
    t_evaluations.mean,
    t_evaluations.success
   FROM released_training.t_evaluations;
CREATE TABLE released_training.t_failures (
    demonstration_id bigint NOT NULL,
    step bigint NOT NULL,
    episodes bigint NOT NULL
);
CREATE VIEW released_training.failures AS
 SELECT t_failures.demonstration_id AS demonstration,
    t_failures.step,
    t_failures.episodes
   FROM released_training.t_failures;
CREATE TABLE released_training.t_measures (
    frames bigint NOT NULL,
    name text NOT NULL,
    value double precision NOT NULL
);
CREATE VIEW released_training.measures AS
 SELECT t_measures.frames,
    t_measures.name,
    t_measures.value
   FROM released_training.t_measures;
CREATE TABLE released_training.t_progress (
    frames bigint NOT NULL,
    seconds double precision NOT NULL,
    cells bigint NOT NULL,
    best_score double precision NOT NULL,
    rooms bigint,
    level bigint
);
CREATE VIEW released_training.progress AS
 SELECT t_progress.frames,
    t_progress.seconds,
    t_progress.cells,
    t_progress.rooms,
    t_progress.level,
    t_progress.best_score
   FROM released_training.t_progress;
CREATE TABLE released_training.t_regions (
    id bigint NOT NULL,
    area text NOT NULL,
    progress double precision NOT NULL,
    chosen bigint NOT NULL,
    idle bigint NOT NULL,
    exits bigint NOT NULL,
    details bytea NOT NULL,
    safe_details bytea NOT NULL,
    "left" double precision,
    "right" double precision
);
CREATE VIEW released_training.regions AS
 SELECT t_regions.id,
    t_regions.area,
    t_regions.progress,
    t_regions.chosen AS times_chosen
   FROM released_training.t_regions;
CREATE TABLE released_training.t_job (
    id bigint NOT NULL,
    kind text NOT NULL,
    env text NOT NULL,
    created text NOT NULL,
    settings json NOT NULL,
    limits json NOT NULL,
    versions json NOT NULL,
    counters json NOT NULL,
    seconds double precision NOT NULL
);
CREATE VIEW released_training.run AS
 SELECT t_job.kind,
    t_job.env,
    t_job.created,
    released_training.number_in((t_job.counters)::text, 'frames'::text) AS frames,
    t_job.seconds,
    (t_job.settings)::text AS settings,
    (t_job.versions)::text AS versions
   FROM released_training.t_job;
CREATE TABLE released_training.t_commit (
    stamp text
);
CREATE TABLE released_training.t_looks (
    area text NOT NULL,
    look bytea NOT NULL
);
CREATE TABLE released_training.t_planned (
    number bigint NOT NULL,
    key bytea NOT NULL,
    region_id bigint NOT NULL,
    past_deaths boolean NOT NULL,
    segment_id bigint NOT NULL,
    length bigint NOT NULL,
    score double precision NOT NULL,
    gain double precision NOT NULL,
    snapshot bytea NOT NULL
);
CREATE TABLE released_training.t_samples (
    slot bigint NOT NULL,
    screen bytea NOT NULL
);
CREATE TABLE released_training.t_segments (
    id bigint NOT NULL,
    parent_id bigint,
    start bigint NOT NULL,
    actions bytea NOT NULL
);
INSERT INTO released_run.alembic_version VALUES ('1');
INSERT INTO released_run.t_cells VALUES (1, '\xc7fa608e304ec9277b94551b', '{"obs0":7,"obs1":0,"obs2":0,"obs3":0}', 6, 0, false, 0, 0, 4, NULL, 12, 12, 5.001, 5.001, '\x');
INSERT INTO released_run.t_cells VALUES (2, '\xd793b88f4330ca00a5c7f2de', '{"obs0":7,"obs1":7,"obs2":7,"obs3":7}', 5, 13, false, 0, 0, 4, NULL, 11, 12, 9, 9, '\x');
INSERT INTO released_run.t_cells VALUES (3, '\x4d5a38d14b52f46d86e8e16a', '{"obs0":7,"obs1":7,"obs2":7,"obs3":0}', 6, 13, false, 0, 0, 4, NULL, 12, 9, 5, 5, '\x');
INSERT INTO released_run.t_cells VALUES (4, '\xd0d12e18bcc4f5e5e3a76010', '{"obs0":7,"obs1":7,"obs2":0,"obs3":0}', 6, 13, false, 0, 0, 5, NULL, 12, 10, 5, 5, '\x');
INSERT INTO released_run.t_commit VALUES ('');
INSERT INTO released_run.t_job VALUES (1, 'explore', 'goexplore/Chain-4-v0', '2026-12-27T12:51:56+00:00', '{"seed": 0, "method": "default", "cells": "observation", "selector": "frontier", "explorer": "varied", "reset_seed": 0, "bins": 0, "rollout_steps": 20, "batch_size": 16, "lag": 1, "repeat_probability": 0.95, "longest_wait": 40, "stop_at_death": true, "safe_steps": 8, "stuck_after": 60, "width": 20, "height": 21, "levels": 8, "novel_only": true, "find_rooms": true, "find_player": true, "sweep_rollouts": 32, "retune": false, "retune_first": 100000, "retune_every": 40000000, "retune_cells": 50000, "sample_rate": 0.02, "sample_size": 1000, "cell_fraction": 0.125, "worker_timeout": 120, "env": {}, "robustify": {"settings": {"seed": 0, "agent": "ppo", "obs": "vector", "knowledge": true, "learner": "ppo", "learning_rate": 0.001, "discount": 0.99, "noise": "none", "extrinsic": true, "normalise_rewards": false, "gae_lambda": 0.95, "epochs": 3, "minibatches": 4, "clip": 0.2, "entropy_weight": 0.01, "value_weight": 1, "two_heads": false, "dueling": false, "n_steps": 5, "replay_size": 100000, "replay_ratio": 4, "batch_size": 256, "target_period": 50, "epsilon": 0.02, "epsilon_steps": 50000, "posterior": "none", "hidden_units": 64, "members": 10, "acting": "episode", "mask_share": 0.5, "prior_scale": 0, "prior_variance": 1, "noise_variance": 1, "refit_period": 100, "refit_size": 10000, "kl_weight": 0.01, "horizon": 100, "perturb": "parameters", "table_size": 2000, "confidence_scale": 0.01, "prior_count": 0.1, "target_share": 0.005, "random_steps": 1000, "shift": 0, "optimism": 4.66, "bonus": "none", "bonus_weight": 0.1, "bonus_discount": 0.99, "normalise_bonus": false, "bonus_learning_rate": 0.001, "hash_bits": 256, "method": "default", "find_player": true, "shortening": 1000, "stage_steps": 40, "window": 16, "move_after": 24, "move_threshold": 0.2, "move_steps": 0, "stall_after": 1000, "arrival_share": 0.7, "retry_share": 0.5, "idle_share": 0.5, "recovery_share": 0.25, "patience": 1.5, "spare_steps": 40, "headway_reward": 0.03, "stage_reward": 0.0, "failure_penalty": 0.1, "imitation": "cloning", "margin": 0.1, "imitation_weight": 0.1, "timing_blind": true, "warm_up": 10, "games": 4, "steps": 32, "averaging": 30, "temperature": 0.5, "trial_episodes": 4, "trial_frames": 1000, "stickiness": 0.25, "action_noise": 0.1, "seeds": "auto", "tolerance": 0.25, "copy_luck": false, "worker_timeout": 120}, "limits": {"frames": 3000}}}', '{"score": 5.0}', '{"python": "3.11.7", "goexplore": "0.1.0", "ale-py": "0.12.1", "gymnasium": "1.4.0", "numpy": "2.4.6"}', '{"frames": 208, "overhead_frames": 4000, "rollouts": 32, "redone_rollouts": 0, "last_cell_id": 4, "feature_columns": ["obs0", "obs1", "obs2", "obs3"], "text_features": [], "restoring": "copy", "parts": [{"path": [], "kind": "numbers", "shape": [4], "categories": 0, "centre": [0.5], "scale": [0.5], "is_bounded": [true]}], "resolution": null, "tuned_at_frames": 0, "tuned_at_cells": 0, "samples": 0, "swept": 0, "room_byte": null, "player_axes": [], "probed_at_frames": 0, "room_evidence": {"cuts": 0, "others": 0, "changed_in_cuts": [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], "changed_in_others": [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]}}', 2.182223519999752);
INSERT INTO released_run.t_planned VALUES (17, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (18, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (19, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (20, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (21, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (22, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (23, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (24, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (25, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (26, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (27, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (28, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (29, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (30, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (31, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_planned VALUES (32, '\xc7fa608e304ec9277b94551b', 1, false, 0, 0, 0, 0, '\x');
INSERT INTO released_run.t_progress VALUES (0, 0, 1, 0, NULL, NULL);
INSERT INTO released_run.t_progress VALUES (208, 2.182223519999752, 4, 10, NULL, NULL);
INSERT INTO released_run.t_records VALUES ('finished', 11, 13, 10, 0, '\x');
INSERT INTO released_run.t_records VALUES ('score', 11, 13, 10, 0, '\x');
INSERT INTO released_run.t_regions VALUES (1, '', 0, 32, 32, 4, '\x7801030000000001', '\x7801030000000001', NULL, NULL);
INSERT INTO released_run.t_regions VALUES (2, '', 0.005, 0, 0, 1, '\x7801030000000001', '\x7801030000000001', NULL, NULL);
INSERT INTO released_run.t_regions VALUES (3, '', 2, 0, 0, 0, '\x7801030000000001', '\x7801030000000001', NULL, NULL);
INSERT INTO released_run.t_regions VALUES (4, '', 4, 0, 0, 0, '\x7801030000000001', '\x7801030000000001', NULL, NULL);
INSERT INTO released_run.t_regions VALUES (5, '', 9, 0, 0, 0, '\x7801030000000001', '\x7801030000000001', NULL, NULL);
INSERT INTO released_run.t_regions VALUES (6, '', 5, 0, 0, 0, '\x7801030000000001', '\x7801030000000001', NULL, NULL);
INSERT INTO released_run.t_segments VALUES (0, NULL, 0, '\x');
INSERT INTO released_run.t_segments VALUES (11, 0, 0, '\x01010101010101010101010101');
INSERT INTO released_run.t_segments VALUES (12, 0, 0, '\x010101010101010100000000');
INSERT INTO released_training.alembic_version VALUES ('1');
INSERT INTO released_training.t_commit VALUES ('');
INSERT INTO released_training.t_curriculum VALUES (375, 1, 3.770621741998184, 1, 0, 13, 0, NULL);
INSERT INTO released_training.t_curriculum VALUES (1015, 1, 8.726468307999312, 1, 0, 13, 0, 1);
INSERT INTO released_training.t_curriculum VALUES (1067, 1, 8.886874974998136, 1, 0, 13, 0, 1);
INSERT INTO released_training.t_curriculum VALUES (2091, 1, 10.65311016799933, 1, 0, 13, 0, 1);
INSERT INTO released_training.t_curriculum VALUES (2143, 1, 10.82293141899936, 1, 0, 13, 0, 1);
INSERT INTO released_training.t_curriculum VALUES (3039, 1, 11.950550779998593, 1, 0, 13, 0, 1);
INSERT INTO released_training.t_curriculum VALUES (3091, 1, 12.088696707998679, 1, 0, 13, 0, 1);
INSERT INTO released_training.t_demonstrations VALUES (1, 'The best trajectory in chain', '\x01010101010101010101010101', 13, 10, 0);
INSERT INTO released_training.t_evaluations VALUES (1067, 10, 1);
INSERT INTO released_training.t_evaluations VALUES (2143, 10, 1);
INSERT INTO released_training.t_evaluations VALUES (3091, 10, 1);
INSERT INTO released_training.t_failures VALUES (1, 3, 1);
INSERT INTO released_training.t_job VALUES (1, 'robustify', 'goexplore/Chain-4-v0', '2026-12-27T12:52:02+00:00', '{"seed": 0, "agent": "ppo", "obs": "vector", "knowledge": true, "learner": "ppo", "learning_rate": 0.001, "discount": 0.99, "noise": "none", "extrinsic": true, "normalise_rewards": false, "gae_lambda": 0.95, "epochs": 3, "minibatches": 4, "clip": 0.2, "entropy_weight": 0.01, "value_weight": 1.0, "two_heads": false, "dueling": false, "n_steps": 5, "replay_size": 100000, "replay_ratio": 4.0, "batch_size": 256, "target_period": 50, "epsilon": 0.02, "epsilon_steps": 50000, "posterior": "none", "hidden_units": 64, "members": 10, "acting": "episode", "mask_share": 0.5, "prior_scale": 0.0, "prior_variance": 1.0, "noise_variance": 1.0, "refit_period": 100, "refit_size": 10000, "kl_weight": 0.01, "horizon": 100, "perturb": "parameters", "table_size": 2000, "confidence_scale": 0.01, "prior_count": 0.1, "target_share": 0.005, "random_steps": 1000, "shift": 0.0, "optimism": 4.66, "bonus": "none", "bonus_weight": 0.1, "bonus_discount": 0.99, "normalise_bonus": false, "bonus_learning_rate": 0.001, "hash_bits": 256, "method": "default", "find_player": true, "shortening": 1000, "stage_steps": 40, "window": 16, "move_after": 24, "move_threshold": 0.2, "move_steps": 0, "stall_after": 1000, "arrival_share": 0.7, "retry_share": 0.5, "idle_share": 0.5, "recovery_share": 0.25, "patience": 1.5, "spare_steps": 40, "headway_reward": 0.03, "stage_reward": 0.0, "failure_penalty": 0.1, "imitation": "cloning", "margin": 0.1, "imitation_weight": 0.1, "timing_blind": true, "warm_up": 10, "games": 4, "steps": 32, "averaging": 30, "temperature": 0.5, "trial_episodes": 4, "trial_frames": 1000, "stickiness": 0.25, "action_noise": 0.1, "seeds": "auto", "tolerance": 0.25, "copy_luck": false, "worker_timeout": 120.0}', '{"frames": 3000}', '{"python": "3.11.7", "goexplore": "0.1.0", "ale-py": "0.12.1", "gymnasium": "1.4.0", "numpy": "2.4.6", "torch": "2.13.0+cpu"}', '{"frames": 3091, "steps_left": 0, "success": 1.0, "mean_score": 10.0, "policy": {"env": "goexplore/Chain-4-v0", "senses": {"obs": "vector", "ram_bytes": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74, 75, 76, 77, 78, 79, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91, 92, 93, 94, 95, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117, 118, 119, 120, 121, 122, 123, 124, 125, 126, 127], "ram_gaps": [], "parts": [{"path": [], "kind": "numbers", "shape": [4], "categories": 0, "centre": [0.5], "scale": [0.5], "is_bounded": [true]}]}, "action_count": 2, "is_continuous": false, "design": {"learner": "ppo", "noise": "none", "dueling": false, "value_heads": 1, "posterior": "none", "hidden_units": 64, "members": 10, "acting": "episode", "prior_scale": 0.0, "prior_variance": 1.0, "noise_variance": 1.0, "table_size": 2000, "optimism": 4.66, "shift": 0.0}, "temperature": 0.5, "target": 10.0, "conditions": {"recipe": {"id": "goexplore/Chain-4-v0", "kwargs": {}, "seed": 0, "restoring": "copy", "renders": false}, "controls": {"shape": [], "dtype": "int64", "low": [0.0], "high": [1.0]}, "noise": 0.25, "new_seeds": true, "pass_mark": 7.5, "must_finish": false}}, "bearings": null}', 12.089965936998851);
INSERT INTO released_training.t_measures VALUES (1015, 'return/extrinsic', 1.1895348886524704);
INSERT INTO released_training.t_measures VALUES (1067, 'return/extrinsic', 1.1895348886524704);
INSERT INTO released_training.t_measures VALUES (2091, 'return/extrinsic', 1.2705253576301039);
INSERT INTO released_training.t_measures VALUES (2143, 'return/extrinsic', 1.2705253576301039);
INSERT INTO released_training.t_measures VALUES (3039, 'return/extrinsic', 1.3088085715658964);
INSERT INTO released_training.t_measures VALUES (3091, 'return/extrinsic', 1.3088085715658964);
ALTER TABLE ONLY released_run.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY released_run.t_cells
    ADD CONSTRAINT t_cells_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_run.t_curriculum
    ADD CONSTRAINT t_curriculum_pkey PRIMARY KEY (frames, stage);
ALTER TABLE ONLY released_run.t_demonstrations
    ADD CONSTRAINT t_demonstrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_run.t_evaluations
    ADD CONSTRAINT t_evaluations_pkey PRIMARY KEY (frames);
ALTER TABLE ONLY released_run.t_failures
    ADD CONSTRAINT t_failures_pkey PRIMARY KEY (demonstration_id, step);
ALTER TABLE ONLY released_run.t_job
    ADD CONSTRAINT t_job_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_run.t_looks
    ADD CONSTRAINT t_looks_pkey PRIMARY KEY (area);
ALTER TABLE ONLY released_run.t_measures
    ADD CONSTRAINT t_measures_pkey PRIMARY KEY (frames, name);
ALTER TABLE ONLY released_run.t_planned
    ADD CONSTRAINT t_planned_pkey PRIMARY KEY (number);
ALTER TABLE ONLY released_run.t_progress
    ADD CONSTRAINT t_progress_pkey PRIMARY KEY (frames);
ALTER TABLE ONLY released_run.t_records
    ADD CONSTRAINT t_records_pkey PRIMARY KEY (name);
ALTER TABLE ONLY released_run.t_regions
    ADD CONSTRAINT t_regions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_run.t_samples
    ADD CONSTRAINT t_samples_pkey PRIMARY KEY (slot);
ALTER TABLE ONLY released_run.t_segments
    ADD CONSTRAINT t_segments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_run.t_shortcuts
    ADD CONSTRAINT t_shortcuts_pkey PRIMARY KEY (demonstration_id, first);
ALTER TABLE ONLY released_training.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY released_training.t_cells
    ADD CONSTRAINT t_cells_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_training.t_curriculum
    ADD CONSTRAINT t_curriculum_pkey PRIMARY KEY (frames, stage);
ALTER TABLE ONLY released_training.t_demonstrations
    ADD CONSTRAINT t_demonstrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_training.t_evaluations
    ADD CONSTRAINT t_evaluations_pkey PRIMARY KEY (frames);
ALTER TABLE ONLY released_training.t_failures
    ADD CONSTRAINT t_failures_pkey PRIMARY KEY (demonstration_id, step);
ALTER TABLE ONLY released_training.t_job
    ADD CONSTRAINT t_job_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_training.t_looks
    ADD CONSTRAINT t_looks_pkey PRIMARY KEY (area);
ALTER TABLE ONLY released_training.t_measures
    ADD CONSTRAINT t_measures_pkey PRIMARY KEY (frames, name);
ALTER TABLE ONLY released_training.t_planned
    ADD CONSTRAINT t_planned_pkey PRIMARY KEY (number);
ALTER TABLE ONLY released_training.t_progress
    ADD CONSTRAINT t_progress_pkey PRIMARY KEY (frames);
ALTER TABLE ONLY released_training.t_records
    ADD CONSTRAINT t_records_pkey PRIMARY KEY (name);
ALTER TABLE ONLY released_training.t_regions
    ADD CONSTRAINT t_regions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_training.t_samples
    ADD CONSTRAINT t_samples_pkey PRIMARY KEY (slot);
ALTER TABLE ONLY released_training.t_segments
    ADD CONSTRAINT t_segments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_training.t_shortcuts
    ADD CONSTRAINT t_shortcuts_pkey PRIMARY KEY (demonstration_id, first);
