"""Settings come from `oncorisk.toml` in the workspace; `ONCORISK_SECTION__NAME` variables override it."""

import tomllib
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from oncorisk.core.errors import UsageError
from oncorisk.core.settings.bulk import PullSettings, PushSettings
from oncorisk.core.settings.cardiac import CardiacSettings
from oncorisk.core.settings.extracts import DateSettings, ExtractSettings
from oncorisk.core.settings.ingest import IngestSettings
from oncorisk.core.settings.nightly import EngineSettings, GateSettings, WorklistSettings
from oncorisk.core.settings.operations import OperationSettings, RetentionSettings
from oncorisk.core.settings.phenotypes import PhenotypeSettings
from oncorisk.core.settings.stream import KafkaSettings, StreamSettings
from oncorisk.core.settings.web import WarehouseSettings, WebSettings


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ONCORISK_", env_nested_delimiter="__", frozen=True, hide_input_in_errors=True
    )

    timezone: ZoneInfo = Field(
        ZoneInfo("UTC"), description="The site's zone: it ends a day, and places times that have no offset."
    )
    ingest: IngestSettings = IngestSettings()
    dates: DateSettings = DateSettings()
    extracts: ExtractSettings = ExtractSettings()
    gates: GateSettings = GateSettings()
    phenotypes: PhenotypeSettings = PhenotypeSettings()
    cardiac: CardiacSettings = CardiacSettings()
    worklist: WorklistSettings = WorklistSettings()
    warehouse: WarehouseSettings = WarehouseSettings()
    engines: EngineSettings = EngineSettings()
    web: WebSettings = WebSettings()
    stream: StreamSettings = StreamSettings()
    kafka: KafkaSettings = KafkaSettings()
    pull: PullSettings = PullSettings()
    push: PushSettings = PushSettings()
    operations: OperationSettings = OperationSettings()
    retention: RetentionSettings = RetentionSettings()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(path: Path) -> Settings:
    try:
        return Settings(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}") from None
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise UsageError(f"Bad setting in {path} or the environment. {problems}") from None
