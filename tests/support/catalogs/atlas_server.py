"""Atlas and Purview, as far as types, entities, lineage and search go.

Each request's body must also survive a trip through the models of the makers' own clients.
"""

import json
import re
import uuid
from base64 import b64encode
from copy import deepcopy
from urllib.parse import unquote

from apache_atlas.model import instance, typedef
from azure.purview.datamap import models

from tests.support.catalogs.standins import Reject, StandIn, require

PROCESS, PLACEHOLDER = "streamproc_process", "streamproc_placeholder"
_SIDES = {"inputs": "inputToProcesses", "outputs": "outputFromProcesses"}


def _known_to_atlas(value, model):
    require(
        value.keys() <= model().keys(),
        400,
        f"{model.__name__} has no {value.keys() - model().keys()}",
    )


def _known_to_microsoft(value, model):
    fields = {each._rest_name for each in model({})._attr_to_rest_field.values()}
    require(value.keys() <= fields, 400, f"{model.__name__} has no {value.keys() - fields}")
    require(model(value).as_dict() == value, 400, f"{model.__name__} reads it otherwise")


_MODELS = {
    "bulk": (instance.AtlasEntitiesWithExtInfo, models.AtlasEntitiesWithExtInfo),
    "entity": (instance.AtlasEntity, models.AtlasEntity),
    "reference": (instance.AtlasObjectId, models.AtlasObjectId),
    "types": (typedef.AtlasTypesDef, models.AtlasTypesDef),
    "entityDefs": (typedef.AtlasEntityDef, models.AtlasEntityDef),
    "relationshipDefs": (typedef.AtlasRelationshipDef, models.AtlasRelationshipDef),
    "attribute": (typedef.AtlasAttributeDef, models.AtlasAttributeDef),
    "end": (typedef.AtlasRelationshipEndDef, models.AtlasRelationshipEndDef),
}


def _judge(kind, value):
    _known_to_atlas(value, _MODELS[kind][0])
    _known_to_microsoft(value, _MODELS[kind][1])


class AtlasServer(StandIn):
    sink_type = "atlas"
    base = "/api"

    def __init__(self):
        super().__init__()
        self.entities = {}
        self.types = {
            "Asset": {
                "attributes": {"qualifiedName", "name", "description", "owner"},
                "kinds": {"Asset"},
            },
        }
        self.relationships = {}
        self.define("DataSet", "Asset")
        self.define("Process", "Asset", "inputs", "outputs")

    def define(self, name, parent, *attributes):
        inherited = self.types[parent]
        self.types[name] = {
            "attributes": {*inherited["attributes"], *attributes},
            "kinds": {*inherited["kinds"], name},
        }

    def scan(self, type_name, qualified_name):
        """As a scanner or a hook would."""
        with self.lock:
            if type_name not in self.types:
                self.define(type_name, "DataSet")
            return self._upsert(
                {
                    "typeName": type_name,
                    "attributes": {"qualifiedName": qualified_name, "name": "scanned"},
                }
            )

    def settings(self, token):
        return {"type": "atlas", "url": self.url, "username": "admin", "password": token}

    def is_signed(self, request):
        return (
            request.headers["Authorization"]
            == f"Basic {b64encode(f'admin:{self.token}'.encode()).decode()}"
        )

    def name(self, names):
        return names["qualified_name"]

    def answer(self, request):
        require(request.path.startswith(f"{self.base}/atlas/v2/"), 404, "no such route")
        match request.method, [unquote(part) for part in request.path.split("/v2/")[1].split("/")]:
            case "GET", ["types", "typedef", "name", name] if (
                name in self.types | self.relationships
            ):
                return 200, {"name": name}
            case "POST", ["types", "typedefs"]:
                return self._create_types(request.json)
            case "POST", ["entity", "bulk"]:
                return self._bulk(request.json)
            case method, ["entity", "uniqueAttribute", "type", name]:
                require(name in self.types, 400, "no such type")
                found = self._find(name, request.query["attr:qualifiedName"], "ATLAS-404-00-009")
                if method == "DELETE":
                    found["status"] = "DELETED"
                return 200, {"entity": self._shown(found)}
            case method, ["entity", "guid", guid, *rest] if guid in self.entities:
                return self._by_guid(method, self.entities[guid], rest, request)
            case "GET", ["search", "basic"] if self.sink_type == "atlas":
                require(request.query["typeName"] in self.types, 400, "no such type")
                found = self.live(request.query["typeName"])[int(request.query["offset"]) :]
                headers = [{"attributes": each["attributes"]} for each in found]
                return 200, {"entities": headers[: int(request.query["limit"])]} if found else {}
        raise Reject(404)

    def _by_guid(self, method, entity, rest, request):
        """EntityREST, and the label methods of EntityGraphMapper."""
        match method, rest:
            case "GET", []:
                return 200, {"entity": self._shown(entity)}
            case "PUT", []:
                name = request.query["name"]
                require(name in self.types[entity["typeName"]]["attributes"], 400, "no attribute")
                require(isinstance(request.json, str), 400, "null updates are not possible")
                entity["attributes"][name] = request.json
                return 200, {}
            case "PUT" | "POST" | "DELETE", ["labels"]:
                given = set(request.json)
                is_valid = all(re.fullmatch(r"[a-zA-Z0-9_-]{0,50}", each) for each in given)
                require(is_valid, 400, "invalid label")
                had = entity["labels"]
                entity["labels"] = {"PUT": had | given, "POST": given, "DELETE": had - given}[
                    method
                ]
                return 204, None
        raise Reject(404)

    def _create_types(self, body):
        _judge("types", body)
        for kind, definitions in body.items():
            for each in definitions:
                _judge(kind, each)
                require(each["name"] not in self.types | self.relationships, 409, "it exists")
        for each in body["entityDefs"]:
            for attribute in each["attributeDefs"]:
                _judge("attribute", attribute)
            self.define(
                each["name"], *each["superTypes"], *(a["name"] for a in each["attributeDefs"])
            )
        for each in body["relationshipDefs"]:
            for end in each["endDef1"], each["endDef2"]:
                _judge("end", end)
                require(end["type"] in self.types, 404, "no such type")
            self.relationships[each["name"]] = each["endDef1"]["type"], each["endDef1"]["name"]
        return 200, body

    def _bulk(self, body):
        _judge("bulk", body)
        guids = [each["guid"] for each in body["entities"]]
        require(
            len(set(guids)) == len(guids) and all(g.startswith("-") for g in guids), 400, "guid"
        )
        before = deepcopy(self.entities)
        try:
            stored = [self._upsert(each) for each in body["entities"]]
            for given, entity in zip(body["entities"], stored, strict=True):
                self._relate(given, entity, dict(zip(guids, stored, strict=True)), before)
        except Reject:
            self.entities = before
            raise
        return 200, {"guidAssignments": dict(zip(guids, (e["guid"] for e in stored), strict=True))}

    def _upsert(self, given):
        _judge("entity", given)
        kind, attributes = given["typeName"], given["attributes"]
        require(kind in self.types, 400, f"no type {kind}")
        require(attributes.keys() <= self.types[kind]["attributes"], 400, "unknown attribute")
        require(attributes["qualifiedName"] and attributes["name"], 400, "a name is missing")
        same = [
            e
            for e in self.live(kind)
            if e["attributes"]["qualifiedName"] == attributes["qualifiedName"]
        ]
        new = {
            "guid": str(uuid.uuid4()),
            "typeName": kind,
            "status": "ACTIVE",
            "attributes": {},
            "related": {},
            "labels": set(),
        }
        entity = same[0] if same else self.entities.setdefault(new["guid"], new)
        entity["attributes"] |= {
            key: value for key, value in attributes.items() if key not in _SIDES
        }
        return entity

    def _relate(self, given, entity, in_request, before):
        single = given.get("relationshipAttributes", {})
        for name in single:
            require((entity["typeName"], name) in self.relationships.values(), 400, f"no {name}")
        sent = {side: given["attributes"][side] for side in _SIDES if side in given["attributes"]}
        for name, references in (sent | {name: [each] for name, each in single.items()}).items():
            related = entity["related"][name] = dict.fromkeys(
                entity["related"].get(name, ()), "DELETED"
            )
            for each in references:
                _judge("reference", each)
                if not (end := in_request.get(each.get("guid"))):
                    name_given = each["uniqueAttributes"]["qualifiedName"]
                    end = self._find(each["typeName"], name_given, "ATLAS-404-00-00A")
                    require(end["guid"] in before, 404, "ATLAS-404-00-00A")  # as the real one does
                require(
                    name not in _SIDES or "DataSet" in self.types[end["typeName"]]["kinds"],
                    400,
                    "no DataSet",
                )
                related[end["guid"]] = "ACTIVE"

    def _find(self, kind, name, code):
        for entity in self.live(kind):
            if entity["attributes"]["qualifiedName"] == name:
                return entity
        raise Reject(404, code)

    def _shown(self, entity):
        def listed(guid, status):
            return {
                "guid": guid,
                "relationshipStatus": status,
                "entityStatus": self.entities[guid]["status"],
            }

        related = {
            name: [listed(*each) for each in ends.items()]
            for name, ends in entity["related"].items()
        }
        attributes = dict(entity["attributes"])
        for side, reverse in _SIDES.items():
            attributes[side] = [
                {
                    "guid": guid,
                    "uniqueAttributes": {
                        "qualifiedName": self.entities[guid]["attributes"]["qualifiedName"]
                    },
                }
                for guid in entity["related"].get(side, ())
            ]
            related[reverse] = [
                listed(guid, status)
                for guid, other in self.entities.items()
                if (status := other["related"].get(side, {}).get(entity["guid"]))
            ]
        return {
            "guid": entity["guid"],
            "status": entity["status"],
            "attributes": attributes,
            "labels": sorted(entity["labels"]),
            "relationshipAttributes": related,
        }

    def live(self, kind):
        return [
            e for e in self.entities.values() if e["typeName"] == kind and e["status"] == "ACTIVE"
        ]

    def ends(self, entity, name):
        ends = (
            self.entities[guid]
            for guid, status in entity["related"].get(name, {}).items()
            if status == "ACTIVE"
        )
        return [
            (end["typeName"], end["attributes"]["qualifiedName"])
            for end in ends
            if end["status"] == "ACTIVE"
        ]

    def edges(self):
        return {
            (source, target)
            for process in self.live(PROCESS)
            for _, source in self.ends(process, "inputs")
            for _, target in self.ends(process, "outputs")
        }

    def links(self):
        return {
            (
                pair["DatasetMapping"]["Source"],
                column["Source"],
                pair["DatasetMapping"]["Sink"],
                column["Sink"],
            )
            for process in self.live(PROCESS)
            for pair in json.loads(process["attributes"]["columnMapping"])
            for column in pair["ColumnMapping"]
        }

    def lose_an_item(self):
        self.live(PROCESS)[0]["status"] = "DELETED"

    def add_a_false_input(self):
        self.live(PROCESS)[-1]["related"]["inputs"][self.scan("table", "false")["guid"]] = "ACTIVE"


class PurviewServer(AtlasServer):
    sink_type = "purview"
    base = "/datamap/api"

    settings, is_signed = StandIn.settings, StandIn.is_signed

    def __init__(self):
        super().__init__()
        # Whatever is searched for, these come back too.
        self.near_misses = [{"entityType": "hive_table", "qualifiedName": "db.a_old@metastore"}]

    def is_write(self, request):
        return super().is_write(request) and not request.path.endswith("/search/query")

    def answer(self, request):
        require(request.query.get("api-version") == "2023-09-01", 400, "api-version")
        if request.path == f"{self.base}/search/query":
            return self._search(request.json)
        return super().answer(request)

    def _upsert(self, given):
        texts = {key: value for key, value in given["attributes"].items() if isinstance(value, str)}
        require(all(len(text.encode()) <= 32 * 1024 for text in texts.values()), 400, "over 32 KB")
        require(len(texts["name"].encode()) <= 4096, 400, "the name is over 4 KB")
        return super()._upsert(given)

    def _search(self, body):
        _known_to_microsoft(body, models.QueryOptions)
        require(body["limit"] <= 1000, 400, "limit")
        every = (
            {
                "id": e["guid"],
                "entityType": e["typeName"],
                "qualifiedName": e["attributes"]["qualifiedName"],
            }
            for e in self.entities.values()
            if e["status"] == "ACTIVE"
        )
        hits = self.near_misses + [hit for hit in every if _passes(body["filter"], hit)]
        stop = (start := int(body.get("continuationToken", 0))) + body["limit"]
        more = {"continuationToken": str(stop)} if stop < len(hits) else {}
        return 200, {"@search.count": len(hits), "value": hits[start:stop], **more}


def _passes(condition, hit):
    match condition:
        case {"and": every}:
            return all(_passes(each, hit) for each in every)
        case {"not": other}:
            return not _passes(other, hit)
        case {"entityType": kind}:
            return hit["entityType"] == kind
        case {"attributeName": "qualifiedName", "operator": "contains", "attributeValue": text}:
            return text.lower() in hit["qualifiedName"].lower()
    raise Reject(400, f"no such filter: {condition}")
