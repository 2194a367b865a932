-- The parts that the public macros are made of.
--
-- Python can only add scalar functions to DuckDB, so a table function is a macro over Arrow UDFs, all inside
-- the caller's own query and transaction. A call opens a run in Python, feeds it one scan after another, and
-- reads its result. Each step hands the run's number to the next, which fixes their order.
-- Every name here starts with __dbcluster, so that none can capture a source's column. Those with
-- __dbcluster_py_ are the UDFs.

-- A step answers with the run's number or with a message, which error() shows without a Python traceback.
CREATE OR REPLACE TEMP MACRO __dbcluster_checked(__dbcluster_step) AS TABLE
SELECT CASE WHEN step.error IS NULL THEN step.run ELSE error(step.error) END AS run
FROM (SELECT __dbcluster_step AS step);

-- A NULL of the source's row type. Nothing is scanned.
CREATE OR REPLACE TEMP MACRO __dbcluster_shape(__dbcluster_source) AS TABLE
SELECT first(__dbcluster_row) AS shape FROM query_table(__dbcluster_source) AS __dbcluster_row WHERE false;

CREATE OR REPLACE TEMP MACRO __dbcluster_begin(
    __dbcluster_function, __dbcluster_source, __dbcluster_roles, __dbcluster_options
) AS TABLE
SELECT CASE WHEN step.error IS NULL THEN step.run ELSE error(step.error) END AS run, shape
FROM (
    SELECT shape, __dbcluster_py_open({
        'function': __dbcluster_function,
        'session': __dbcluster_session(),
        'query': current_query_id(),
        'threads': current_setting('threads'),
        'row_type': typeof(shape),
        'roles': __dbcluster_roles,
        'options': __dbcluster_options
    }) AS step
    FROM __dbcluster_shape(__dbcluster_source)
);

CREATE OR REPLACE TEMP MACRO __dbcluster_is_named(__dbcluster_name, __dbcluster_roles) AS
    __dbcluster_name = '__dbcluster' OR contains(lower(__dbcluster_roles), lower(to_json(__dbcluster_name)::VARCHAR));

CREATE OR REPLACE TEMP MACRO __dbcluster_candidates(__dbcluster_roles) AS
    CASE WHEN starts_with(__dbcluster_roles, '{"features":null') THEN '(?s)^.*$' ELSE '^__dbcluster$' END;

CREATE OR REPLACE TEMP MACRO __dbcluster_may_need(__dbcluster_type, __dbcluster_purpose) AS
    __dbcluster_purpose = 'any' OR contains(
        CASE __dbcluster_purpose WHEN 'text' THEN 'VARC'
            ELSE 'DOUB FLOA DECI TINY SMAL INTE BIGI HUGE UTIN USMA UINT UBIG UHUG BIGN' END,
        left(__dbcluster_type, 4)
    );

-- The source, plus the struct __dbcluster of the columns that Python needs and the run's number.
--
-- It copies each column that an option names ("__dbcluster!x"), and without named features all columns
-- ("__dbcluster:x"). Among those, unwanted types fold to NULL, so that they are never read. That test is bound
-- once for each column, and must stay cheap. Even a NULL field costs a UDF call time, though. So Python
-- chooses among the copies while the query is bound, from_json turns that choice into a type, and the cast
-- drops all other fields.
CREATE OR REPLACE TEMP MACRO __dbcluster_packed(
    __dbcluster_run, __dbcluster_source, __dbcluster_purpose, __dbcluster_roles
) AS TABLE
SELECT * REPLACE (
    cast_to_type(
        __dbcluster,
        from_json('{}', __dbcluster_py_carried(typeof(__dbcluster), __dbcluster_purpose, __dbcluster_roles))
    ) AS __dbcluster
)
FROM (
    SELECT
        COLUMNS(lambda __dbcluster_name: NOT regexp_matches(__dbcluster_name, '^__dbcluster($|[:!])')),
        struct_pack(*COLUMNS('^__dbcluster[:!]'), __dbcluster := __dbcluster_run) AS __dbcluster
    FROM (
        SELECT
            *,
            CASE WHEN __dbcluster_may_need(typeof(COLUMNS(__dbcluster_candidates(__dbcluster_roles))), __dbcluster_purpose)
                THEN COLUMNS(__dbcluster_candidates(__dbcluster_roles)) END AS "__dbcluster:\0",
            COLUMNS(lambda __dbcluster_name: __dbcluster_is_named(__dbcluster_name, __dbcluster_roles)) AS "__dbcluster!\0"
        FROM (SELECT *, NULL AS __dbcluster FROM query_table(__dbcluster_source)) -- COLUMNS must match something
    )
);

-- Feeds a scan to the run, until it ends or the run has seen enough. The window makes DuckDB deliver the
-- chunks one by one in table order; row_number() would not, since it can be pushed into a parallel scan.
CREATE OR REPLACE TEMP MACRO __dbcluster_scan(
    __dbcluster_run, __dbcluster_source, __dbcluster_purpose, __dbcluster_roles
) AS TABLE
FROM __dbcluster_checked(__dbcluster_py_advance(__dbcluster_run, (
    SELECT count(*) FROM (
        SELECT 1
        FROM __dbcluster_packed(
            lag(__dbcluster_run, 0) OVER (), __dbcluster_source, __dbcluster_purpose, __dbcluster_roles
        )
        WHERE CASE WHEN typeof(__dbcluster) <> 'STRUCT(__dbcluster BIGINT)' THEN __dbcluster_py_feed(__dbcluster) END
        LIMIT 1
    )
)));

CREATE OR REPLACE TEMP MACRO __dbcluster_load(__dbcluster_run, __dbcluster_models) AS TABLE
FROM __dbcluster_checked(__dbcluster_py_advance(__dbcluster_run, (
    SELECT count(*) FROM (
        SELECT 1
        FROM (SELECT *, lag(__dbcluster_run, 0) OVER () AS __dbcluster FROM query_table(__dbcluster_models))
        WHERE __dbcluster_py_feed(struct_pack(*COLUMNS(*)))
        LIMIT 1
    )
)));

-- A list of tagged rows as a table. The tags, such as a group's key, get their types from `shape`.
CREATE OR REPLACE TEMP MACRO __dbcluster_table(
    __dbcluster_rows, __dbcluster_shape, __dbcluster_purpose, __dbcluster_roles
) AS TABLE
SELECT * EXCLUDE (__dbcluster)
FROM (
    SELECT
        unnest(from_json(found.tags, __dbcluster_py_tags(typeof(__dbcluster_shape), __dbcluster_purpose, __dbcluster_roles))),
        unnest(found.fields)
    FROM (SELECT unnest(__dbcluster_rows) AS found)
);

CREATE OR REPLACE TEMP MACRO __dbcluster_parts(
    features, weight := NULL, group_by := NULL, label := NULL, truth := NULL
) AS
    to_json({'features': features, 'weight': weight, 'group_by': group_by, 'label': label, 'truth': truth})::VARCHAR;

-- The steps that several public macros share. Each gives the run's number, and a shape for the tags.

CREATE OR REPLACE TEMP MACRO __dbcluster_read_source(
    __dbcluster_function, __dbcluster_source, __dbcluster_roles, __dbcluster_options
) AS TABLE
WITH
    __dbcluster_opened AS MATERIALIZED (
        FROM __dbcluster_begin(__dbcluster_function, __dbcluster_source, __dbcluster_roles, __dbcluster_options)
    ),
    __dbcluster_probed AS MATERIALIZED (
        FROM __dbcluster_scan((SELECT run FROM __dbcluster_opened), __dbcluster_source, 'text', __dbcluster_roles)
    )
SELECT run, (SELECT shape FROM __dbcluster_opened) AS shape
FROM __dbcluster_scan((FROM __dbcluster_probed), __dbcluster_source, 'features', __dbcluster_roles);

CREATE OR REPLACE TEMP MACRO __dbcluster_read_models(
    __dbcluster_function, __dbcluster_models, __dbcluster_source, __dbcluster_roles, __dbcluster_options
) AS TABLE
WITH __dbcluster_opened AS MATERIALIZED (
    FROM __dbcluster_begin(__dbcluster_function, __dbcluster_source, __dbcluster_roles, __dbcluster_options)
)
SELECT run, (FROM __dbcluster_shape(__dbcluster_models)) AS shape
FROM __dbcluster_load((SELECT run FROM __dbcluster_opened), __dbcluster_models);

CREATE OR REPLACE TEMP MACRO __dbcluster_read_twice(
    __dbcluster_function, __dbcluster_source, __dbcluster_roles, __dbcluster_options
) AS TABLE
WITH __dbcluster_surveyed AS MATERIALIZED (
    FROM __dbcluster_read_source(__dbcluster_function, __dbcluster_source, __dbcluster_roles, __dbcluster_options)
)
SELECT run, (SELECT shape FROM __dbcluster_surveyed) AS shape
FROM __dbcluster_scan((SELECT run FROM __dbcluster_surveyed), __dbcluster_source, 'features', __dbcluster_roles);
