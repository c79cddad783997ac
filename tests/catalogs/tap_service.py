"""A small TAP service on loopback, which runs ADQL in DuckDB and can be made to misbehave."""

import email
import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import duckdb
import pyarrow as pa
from astropy.io.votable import parse_single_table

GEOMETRY = """
CREATE MACRO point(frame, a, d) AS [radians(a), radians(d)];
CREATE MACRO circle(frame, a, d, r) AS [radians(a), radians(d), radians(r)];
CREATE MACRO inside(p, c) AS (sin((p[2] - c[2]) / 2) ** 2
    + cos(p[2]) * cos(c[2]) * sin((p[1] - c[1]) / 2) ** 2 <= sin(c[3] / 2) ** 2)::INT;
"""
CAPABILITIES = """<vosi:capabilities xmlns:vosi="http://www.ivoa.net/xml/VOSICapabilities/v1.0"
xmlns:tr="http://www.ivoa.net/xml/TAPRegExt/v1.0"
xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
<capability standardID="ivo://ivoa.net/std/TAP" xsi:type="tr:TableAccess">
<language><name>ADQL</name><version>2.0</version>{geometry}</language>
<outputFormat><mime>application/x-votable+xml</mime></outputFormat>{uploads}
</capability></vosi:capabilities>"""
FEATURES = """<languageFeatures type="ivo://ivoa.net/std/TAPRegExt#features-adqlgeo">
<feature><form>CONTAINS</form></feature></languageFeatures>"""
UPLOADS = '<uploadMethod ivo-id="ivo://ivoa.net/std/TAPRegExt#upload-inline"/>'
JOB = """<uws:job xmlns:uws="http://www.ivoa.net/xml/UWS/v1.0" version="1.1"
xmlns:xlink="http://www.w3.org/1999/xlink"><uws:jobId>1</uws:jobId>
<uws:phase>COMPLETED</uws:phase><uws:results>
<uws:result id="result" xlink:href="{url}/async/1/results/result"/></uws:results></uws:job>"""
TYPES = {"int64": "long", "int32": "int", "double": "double", "float": "float", "bool": "boolean"}


def votable(body):
    return f'<VOTABLE version="1.3"><RESOURCE type="results">{body}</RESOURCE></VOTABLE>'


def refusal(text):
    return votable(f'<INFO name="QUERY_STATUS" value="ERROR">{escape(text)}</INFO>')


def reply(rows):
    """Never says OVERFLOW, as some services do not."""
    fields = "".join(
        f'<FIELD name="{f.name}" datatype="{TYPES[str(f.type)]}"'
        + (' unit="deg"/>' if f.name in ("ra", "dec") else "/>")
        if str(f.type) in TYPES
        else f'<FIELD name="{f.name}" datatype="unicodeChar" arraysize="*"/>'
        for f in rows.schema
    )
    cells = "".join(
        "<TR>" + "".join(f"<TD>{escape('' if x is None else str(x))}</TD>" for x in row) + "</TR>"
        for row in zip(*(column.to_pylist() for column in rows.columns), strict=True)
    )
    table = f"<TABLE>{fields}<DATA><TABLEDATA>{cells}</TABLEDATA></DATA></TABLE>"
    return votable(f'<INFO name="QUERY_STATUS" value="OK"/>{table}')


class TapService(ThreadingHTTPServer):
    """`fault(query, body)` may give a status and a body to send in place of the true reply."""

    def __init__(self, tables, limit=40, uploads=True, geometry=True):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/tap"
        self.limit, self.uploads, self.geometry = limit, uploads, geometry
        self.fault = self.authorization = self.job = None
        self.queries, self.database = [], duckdb.connect(config={"threads": 1})
        self.database.execute("CREATE SCHEMA TAP_UPLOAD;" + GEOMETRY * geometry)
        listed = {"TAP_SCHEMA.tables": pa.table({"table_name": list(tables)})}
        for name, rows in (tables | listed).items():
            self.load(name, rows)

    def load(self, name, rows):
        self.database.register("given", rows)
        schema = name.partition(".")[0] if "." in name else "main"
        self.database.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        self.database.execute(f"CREATE OR REPLACE TABLE {name} AS FROM given")

    def answer(self, form):
        self.queries.append(query := form["QUERY"].decode())
        if "UPLOAD" in form:
            if self.uploads is not True:
                return 400, refusal("no uploads for this table")
            name, part = form["UPLOAD"].decode().split(",param:")
            sent = parse_single_table(io.BytesIO(form[part])).to_table()
            self.load(f"TAP_UPLOAD.{name}", pa.table({c: sent[c].tolist() for c in sent.colnames}))
        top, rest = re.fullmatch(r"SELECT (?:TOP (\d+) )?(.*)", query, re.DOTALL).groups()
        most = min(int(top or self.limit), self.limit, int(form.get("MAXREC", self.limit)))
        try:
            sql = f"SELECT {rest.replace('CONTAINS(', 'inside(')} LIMIT {most}"
            body = reply(pa.table(self.database.sql(sql)))
        except duckdb.Error as error:
            return 400, refusal(str(error))
        return (self.fault and self.fault(query, body)) or (200, body)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        service = self.server
        if self.path.endswith("/capabilities"):
            uploads = UPLOADS * bool(service.uploads)
            self.send(
                200, CAPABILITIES.format(geometry=FEATURES * service.geometry, uploads=uploads)
            )
        elif self.path.endswith("/result"):
            self.send(*service.answer(service.job))
        else:
            self.send(200, JOB.format(url=service.url))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        form = {name.upper(): value.encode() for name, value in parse_qsl(body.decode())}
        if "multipart" in (kind := self.headers["Content-Type"]):
            parts = email.message_from_bytes(f"Content-Type: {kind}\n\n".encode() + body)
            form = {
                part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
                for part in parts.get_payload()
            }
        if self.path.endswith("/sync"):
            return self.send(*self.server.answer(form))
        if self.path.endswith("/async"):
            self.server.job = form
        return self.send(303, "", Location=f"{self.server.url}/async/1")

    def do_DELETE(self):
        self.send(200, "")

    def send(self, status, text, **headers):
        if self.server.authorization not in (None, given := self.headers["Authorization"]):
            status, text = 401, f"who is {given}?"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(text.encode())}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *details):
        pass
